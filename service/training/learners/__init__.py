"""The kinds of member, each behind one interface."""
