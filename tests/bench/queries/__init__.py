"""Times queries on the files that each side of a scenario wrote.

`tables` keeps each side's latest output as a table of its own. Once all sides have run, `timing`
has each of the `readers` query those tables in turns, so that a drift in the machine's speed falls
on all of them alike.
"""
