/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Calls and operations in a run that has at most one injected failure. All must
 * succeed before it strikes, and again once the nodes have had time to recover.
 * In between, operations may end with an error and one call may be refused.
 */
#ifndef RS_FAULTS_ATTEMPTS_H
#define RS_FAULTS_ATTEMPTS_H

#include "bed/rma.h"

/* The function whose call was made to fail, or NULL if none yet. */
const char *injected_call(void);

bool errors_are_excused(void);

/*
 * If the failure has just struck, lets @msec pass and ends the excuse. That
 * lasts if the failure is of a kind that breaks an endpoint for good.
 */
void attempts_recover(unsigned int msec);

void attempts_reset(void);

/* Whether a call that has returned @result must be made again. */
bool must_repeat(ssize_t result, const char *call);

/* Makes a call that has no completion, a second time if it is refused. */
#define INSIST(call) \
	do {         \
	} while (must_repeat((call), #call))

/* The same for an operation. A refusal ends @op. */
bool must_repost(struct bed_op *op, ssize_t result, const char *call);

/*
 * Sets @op, which @call must take as its context. If a broken endpoint or an
 * ended connection refuses the call, @op has ended with that error.
 */
#define ATTEMPT(op, call)        \
	do {                     \
		(op) = bed_op(); \
	} while (must_repost(op, (call), #call))

/* Waits for @op to end. */
bool succeeds(struct bed_op *op);

#endif
