"""What a coordinator and its participants exchange in a round, whatever the transport."""
