import cbir
from cbir.describe.extraction import extract
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.indexing.writer import Writer
from cbir.media.images import load_picture
from cbir.store.recipes import save_recipe
from cbir.store.rows import NewPicture
from tests.support import paint, painting


def test_records_are_put_replaced_and_deleted_by_key_and_a_rescan_leaves_them(tmp_path):
    index, recipe = cbir.Index.create(tmp_path / "index"), Recipe(cbir.Settings(), shipped_vocabulary("sift"))
    save_recipe(index.store, recipe)
    with index.store.locked(), Writer(index.store) as writer:
        for key, seed in (("a", 1), ("b", 2), ("c", 3), ("a", 4)):
            writer.put(NewPicture(key, extract(load_picture(painting(seed)), recipe)))
        writer.commit()
        writer.delete("b")
    index.add(paint(tmp_path / "photos", [5])[0].parent)
    found = [[result.path for result in index.query(painting(seed), verified_only=True)] for seed in (1, 2, 3, 4)]
    assert found == [[], [], ["c"], ["a"]]
