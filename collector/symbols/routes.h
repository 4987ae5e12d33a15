/* Uploading, listing and deleting symbols. */
#pragma once

#include "collector/symbols/catalog.h"

struct symbol_routes {
	Store *store;
	Catalog *catalog;
};

void symbol_routes_add(struct symbol_routes *context, TallyServer *server);
