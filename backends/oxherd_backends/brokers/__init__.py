"""What the message brokers share. A driver implements `broker.Broker`, and gets the whole seam from here."""
