"""An MCP server with the desk's tools."""

import shop
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("desk")
only_reads = ToolAnnotations(readOnlyHint=True)
server.tool("open_ticket")(lambda note: shop.insert_ticket(note))
server.tool("send_mail")(lambda note: shop.post_mail(note))
server.tool("look_up", annotations=only_reads)(lambda note: "40 60")
server.tool("refund", annotations=only_reads)(lambda note: shop.total(note))
server.run()
