/*
 * In a cgroup namespace, as in most containers, /proc/PID/cgroup gives paths that start from the
 * namespace's own root, such as "/../app.service". Labels are the host's paths.
 */
#pragma once

/*
 * The text of /proc/PID/cgroup as the host would read it. A hierarchy's path stays as it is unless
 * the host's whole hierarchy is mounted here. The first call searches the mounts. Any thread.
 */
char *cgroup_namespace_translate(const char *text);
