/* The route to which OpenTelemetry's profilers and Collector send profiles. */
#pragma once

#include "collector/ingest/ingest.h"

void otlp_add_routes(Ingest *ingest, TallyServer *server);
