/* Reads the parameters that several routes share. */
#pragma once

#include "collector/api/v1/api.h"
#include "tally/profile/lens.h"

#define MAX_ROWS 100000

enum selection_flags {
	SELECT_ONE_EVENT = 0,
	SELECT_MANY_EVENTS = 1,	 /* the route lists "event*" */
	SELECT_ALL_CAPTURES = 2, /* unless the request names some */
	SELECT_BASE = 4,	 /* the base of a diff */
	SELECT_ALL_EVENTS = 8,	 /* unless the request names some */
	SELECT_PER = 16,	 /* with many events: also the one that `per` names */
};

/* The selection that the request's parameters describe. `flags` is a union of the above. */
Selection *parameter_selection(const TallyRequest *request, const struct api *api, unsigned flags,
			       GError **error);

/* What `group`, `focus` and `ignore` ask for. The caller frees it. */
bool parameter_lens(const TallyRequest *request, TallyLens **lens, GError **error);

/* These leave the result alone if the parameter is absent. A count is at least 1. */
bool parameter_count(const TallyRequest *request, const char *name, size_t most, size_t *count,
		     GError **error);
/* The index of its value in `choices`, which ends with NULL. */
bool parameter_choice(const TallyRequest *request, const char *name, const char *const *choices,
		      int *choice, GError **error);
bool parameter_check_label(const char *parameter, const char *label, GError **error);
/* The labels that `by` lists, or that `otherwise` does if it is absent. The caller frees them. */
bool parameter_by(const TallyRequest *request, const char *otherwise, GStrv *by, GError **error);
