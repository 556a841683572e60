"""Row retention, erasure, restore points, recompression and statistics, on local tables."""
