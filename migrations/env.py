"""Alembic's entry point. cbir.store.migrate runs it inside the catalogue's own transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
