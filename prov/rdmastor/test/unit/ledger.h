/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An account of the wire credits that is independent of the provider's. It
 * reads each frame's header where the frame is posted, lands and is polled.
 */
#ifndef RS_UNIT_LEDGER_H
#define RS_UNIT_LEDGER_H

#include "unit/cluster.h"

void ledger_start(void);
void ledger_stop(void);

/* Also checks, at every post, that what is granted has buffers behind it. */
void ledger_watch(struct host *host);

/* Fails the test unless both levels of @host's credits add up. */
void ledger_check(struct host *host);

#endif
