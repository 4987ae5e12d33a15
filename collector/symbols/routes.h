/* Uploading, listing and deleting symbols. */
#pragma once

#include "collector/symbols/catalog.h"

void symbol_routes_add(Catalog *catalog, TallyServer *server);
