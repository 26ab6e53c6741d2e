"""A real Tryton, an ERP with a REST API."""
