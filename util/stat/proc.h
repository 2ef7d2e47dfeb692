/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading processes through /proc. */
#ifndef STAT_PROC_H
#define STAT_PROC_H

#include "stat/survey.h"

/*
 * Beyond the errors of parse_snapshot(), it fails with -ESRCH if the process
 * has gone, -EACCES if it is another user's, -ENODATA if it has no snapshot,
 * -ECHILD if it has only its parent's, and -ENOTDIR if @pid is a thread's.
 */
int proc_read(pid_t pid, struct process **process);

/* Whether @err says that there is a snapshot, but that it is of no use. */
bool proc_is_unreadable(int err);
/* What follows "process N" in a sentence about @err. */
const char *proc_strerror(int err);

/*
 * Adds every process that can be read and is not yet there, in the order of
 * their PIDs. @complain, which may be NULL, hears of the unreadable ones.
 */
void proc_survey(struct survey *survey, void (*complain)(pid_t pid, int err));

#endif
