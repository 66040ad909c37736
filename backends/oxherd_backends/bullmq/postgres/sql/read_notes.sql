SELECT queue, field, value FROM meta WHERE queue = ANY ($1::text[])
