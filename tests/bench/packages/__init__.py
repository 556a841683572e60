"""Times icepress as it is packaged for Lambda and for Python, beside the command line.

The packages hold the same library, but another linker or another allocator may slow it.
"""
