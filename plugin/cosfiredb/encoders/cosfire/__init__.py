"""The COSFIRE descriptor (Ndung'u, Grobler, Wijnholds and Azzopardi)."""
