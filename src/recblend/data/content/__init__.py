"""From columns of facts to blocks of features. `data.catalogue` puts them together."""
