"""Tests the AWS stack: its template, state machine and functions, and `infra/deploy`.

The real template and functions are deployed on an emulator that enforces IAM.
"""
