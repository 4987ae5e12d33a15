/* The routes to which Pyroscope's SDKs and Alloy send profiles. */
#pragma once

#include "collector/ingest/ingest.h"

void pusher_add_routes(Ingest *ingest, TallyServer *server);
