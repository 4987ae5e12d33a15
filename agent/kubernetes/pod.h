/* What Kubernetes says about one pod, and how that is read from its API and from file names. */
#pragma once

#include "tally/base/json.h"

/* How many of a pod's own labels the agent can be told to copy. */
#define MAX_POD_LABELS 8
/* No name in Kubernetes is longer, and so each fits a label's value. */
#define POD_MAX_NAME_BYTES 253

/* The first chosen label is POD_LABELS, the next is one more, and so on. */
enum pod_field { POD_NAMESPACE, POD_NAME, POD_WORKLOAD, POD_LABELS };
#define POD_FIELDS (POD_LABELS + MAX_POD_LABELS)

typedef struct Pod {
	char *uid;		  /* as in the path of its cgroup */
	char *fields[POD_FIELDS]; /* NULL for what it lacks. Only the API gives a workload */
	bool is_mirror;		  /* of a static pod, so `uid` is only what its annotation says */
} Pod;

/*
 * These return NULL for what does not describe a pod. `keys` are those of the chosen labels, and
 * end with NULL.
 */
Pod *pod_from_metadata(const json_t *metadata, const char *const *keys);
/* A name in /var/log/pods: NAMESPACE_POD_UID. */
Pod *pod_from_log_folder(const char *name);
void pod_free(Pod *pod);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pod, pod_free)

/*
 * From a name in /var/log/containers, POD_NAMESPACE_CONTAINER-ID.log, returns the container's name
 * and sets its ID. The caller frees both. NULL if the name has another form.
 */
char *pod_container_from_log_link(const char *name, char **id);
