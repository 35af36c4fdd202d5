"""The public classes. They join the parts, and hold no logic of their own."""
