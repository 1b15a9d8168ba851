size: small
---
version: "1"
