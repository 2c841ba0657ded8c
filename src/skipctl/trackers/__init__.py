"""Links to GitHub and Jira, and the recorded state of their tickets."""
