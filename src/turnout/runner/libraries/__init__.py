"""Sharing installed libraries through a fork server, so that a task cannot tell.

The fork server imports each library, notes what that changed, and then undoes the changes and takes its modules out of
sys.modules. When user code imports it, the modules are put back and the changes are made again.
"""
