/* Finds the route that a request is for, and checks its parameters against that route. */
#pragma once

#include "proto/http/request.h"

/* Sets the request's route and id. `routes` is of struct route. */
bool router_find(const GArray *routes, TallyRequest *request, GError **error);
bool router_check_parameters(const TallyRequest *request, GError **error);
