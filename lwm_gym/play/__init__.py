"""The page behind `lwm play`."""
