"""An MCP server for Taskferry."""
