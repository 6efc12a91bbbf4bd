"""An MCP server through which an agent can inspect and operate Taskferry."""
