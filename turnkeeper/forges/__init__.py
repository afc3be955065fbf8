"""GitHub and Gitea, behind one interface.

forge.py        `Forge`, the interface, with what both forges do alike
github.py       GitHub's REST API, and the two things that only its GraphQL API has
gitea.py        Gitea's API
api.py          One HTTP client for a forge: logging in, paging, ETags, rate limits and faults
connections.py  The forges that a process has open
addresses.py    From a git remote's address to its repository on a forge
tokens.py       Finding the token
text.py         What a reader sees of a comment, and the failing part of a CI log
"""
