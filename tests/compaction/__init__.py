"""Tests compaction of local tables, judged by what Iceberg Java and other engines read afterwards.

The files here cover the commands, the selection of files and the format versions. Each subfolder
covers one further subject.
"""
