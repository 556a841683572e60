"""What icepress is compared with, each in a process of its own: python -m MODULE REQUEST.json"""
