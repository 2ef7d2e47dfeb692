/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a survey shows to be wrong, in sentences, with causes before effects. */
#ifndef STAT_FINDINGS_H
#define STAT_FINDINGS_H

#include "stat/survey.h"

struct finding {
	const char *kind;
	/* The process that the sentence begins with. */
	pid_t pid;
	const char *text;
};

typedef void finding_fn(const struct finding *finding, void *arg);

/* Calls @hear for each, and returns how many there were. */
size_t find_faults(const struct survey *survey, finding_fn *hear, void *arg);

#endif
