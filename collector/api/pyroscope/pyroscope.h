/* Pyroscope's query API, as Grafana's data source and Profiles Drilldown use it. */
#pragma once

#include "collector/query/selection.h"
#include "tally/http/http.h"

/* The context of each is a struct query_context. */
extern const struct tally_route pyroscope_routes[];
extern const size_t pyroscope_n_routes;
