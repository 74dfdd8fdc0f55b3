"""The pages: served by the API, written as a static site, or as one file. All three use the same templates."""
