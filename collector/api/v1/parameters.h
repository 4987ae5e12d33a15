/* Reads the parameters that several routes share. */
#pragma once

#include "collector/api/v1/api.h"
#include "collector/query/survey.h"

#define MAX_ROWS 100000

/* A request's selection and its survey. */
typedef struct Asked {
	const char *event[2];
	Selection *selection;
	Survey *survey;
} Asked;

void asked_clear(Asked *asked);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Asked, asked_clear)

enum asking {
	ASK_ONE_EVENT = 0,
	ASK_EVENTS = 1,	      /* the route lists "event*" */
	ASK_ALL_CAPTURES = 2, /* unless it names some */
	ASK_BASE = 4,	      /* the base of a diff */
};

/* Sets the selection alone. `asking` is a union of enum asking. */
bool asked_select(Asked *asked, const TallyRequest *request, const struct api *api, unsigned asking,
		  GError **error);
bool asked_survey(Asked *asked, const TallyRequest *request, const struct api *api, unsigned asking,
		  GError **error);

/* These leave the result alone if the parameter is absent. A count is at least 1. */
bool parameter_count(const TallyRequest *request, const char *name, size_t most, size_t *count,
		     GError **error);
/* The index of its value in `choices`, which ends with NULL. */
bool parameter_choice(const TallyRequest *request, const char *name, const char *const *choices,
		      int *choice, GError **error);
bool parameter_check_label(const char *parameter, const char *label, GError **error);
