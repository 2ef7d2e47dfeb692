/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Judges the calls and operations of a run that has at most one injected fault.
 *
 * A call may be refused only if the fault struck within it. An operation may
 * fail only between the fault and attempts_recover(), and only with the error
 * that the tables in attempts.c give for that fault at that end of the
 * connection. A fault that is in no table must cost nothing.
 */
#ifndef RS_FAULTS_ATTEMPTS_H
#define RS_FAULTS_ATTEMPTS_H

#include "bed/rma.h"

/* What the nodes are doing, which decides the errors that a fault may cause. */
enum attempts_stage {
	CONNECTED = 1,
	/* Connectionless endpoints, which retry, and then send. */
	CONNECTING = 2,
	/* fi_connect(), which makes one attempt. */
	DIALLING = 4,
	/* The rest are added to one of those. */
	RAW = 8,
	/* RMA on a region of several pieces, whose rkeys must be looked up. */
	LOOKING_UP = 16,
	CLOSING = 32,
};

void attempts_reset(void);
void attempts_enter(unsigned int stage);

/* The function whose call was made to fail, or NULL if none yet. */
const char *injected_call(void);

/* Whether a fault has struck, with no recovery since, and is one of @calls. */
bool fault_is_among(const char *calls);
/* The same, for any fault that may cost a connection at this stage. */
bool fault_may_disconnect(void);
/* An SRQ that refuses its buffers ends its endpoints for good. */
bool fault_is_lasting(void);

/*
 * Whether the fault may have dropped a message whose send has succeeded. A
 * receiver needs memory for an eager message that is unexpected, or is for a
 * shared context. If it has none it can only close the connection, although its
 * device has acknowledged that message.
 */
bool fault_may_drop_eager(void);

/* Fails the test unless the fault accounts for @err, a positive errno. */
void justify(const struct bed_node *node, int err, const char *what);

/* If the fault has just struck, lets @msec pass. Then all must work again. */
void attempts_recover(unsigned int msec);

/* For the macros below. */
void before_call(void);
bool must_repeat(ssize_t result, const char *call);
bool must_repost(const struct bed_node *node, struct bed_op *op, ssize_t result,
		 const char *call);

/* Makes a call that has no completion, a second time if it is refused. */
#define INSIST(call)           \
	do {                   \
		before_call(); \
	} while (must_repeat((call), #call))

/*
 * Sets @op, which @call must take as its context. If a broken endpoint or an
 * ended connection refuses the call, @op has ended with that error.
 */
#define ATTEMPT(node, op, call)  \
	do {                     \
		(op) = bed_op(); \
		before_call();   \
	} while (must_repost(node, op, (call), #call))

/* Waits for an operation of @node to end, and justifies its error. */
bool succeeds(const struct bed_node *node, struct bed_op *op);

#endif
