"""`submit --follow`. Each upload is all the files so far, and replaces the one before.

So the server never reads a piece of a log, and its verdict is that of `diagnose`. What keeps the cost down is that
the files are diagnosed here too, and sent at once only when their verdict changes.
"""
