/* The [capture NAME] sections of the agent's config file. settings.c is their only user. */
#pragma once

#include "agent/control/settings.h"

/* NULL if no always-on capture has that name. */
TallyOrder *sections_find(const Settings *settings, const char *name);
/* Takes one key of a section. */
bool sections_set(Settings *settings, const char *section, const char *key, const char *value,
		  GError **error);
/* Once the file has been read: checks the triggers. */
bool sections_check(const Settings *settings, GError **error);
/* After that: takes the triggered captures out of the always-on ones. */
void sections_separate(Settings *settings);

void trigger_free(struct trigger *trigger);
