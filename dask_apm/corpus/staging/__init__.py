"""The first pass of an ingest, for sources whose words or order are known only at their end.

Tasks leave what they have parsed in scratch files, from which the segments are then written.
"""
