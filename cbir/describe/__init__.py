"""From pixels to a record: local features, saliency, selection, visual words and global descriptors."""
