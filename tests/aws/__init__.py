"""Tests the command line on S3, Glue, Athena, EMR and Lake Formation.

An emulator and scripted servers stand in for AWS, and a proxy injects faults.
"""
