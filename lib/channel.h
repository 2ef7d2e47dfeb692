/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A link as its event loop sees it. It stays in place while links come and go,
 * and reports every failure through lost(), from the loop. So its owner has one
 * path for them all, and may close or open it in any handler.
 */
#ifndef LIB_CHANNEL_H
#define LIB_CHANNEL_H

#include <sys/queue.h>

#include "lib/link.h"

struct channel;

struct channel_ops {
	void (*connected)(struct channel *channel,
			  const struct greeting *answer);
	void (*received)(struct channel *channel, void *reply, size_t len);
	/* It is closed. @answer is a refusal's, or zeroed. */
	void (*lost)(struct channel *channel, int err,
		     const struct greeting *answer);
};

struct channel {
	const struct channel_ops *ops;
	SLIST_ENTRY(channel) in_loop;
	int epoll_fd;
	struct fabric *fabric;
	struct link *link;
	bool is_connected, is_armed;
	/* A failure that is yet to be reported. */
	int err;
	unsigned int unanswered;
	/*
	 * The latest request is held back until it is known whether another
	 * follows to share its doorbell. The other buffer is for that one.
	 */
	size_t held_len;
	unsigned int held;
	uint32_t requests[2][LINK_MAX_REQUEST / 4];
};

void channel_open(struct channel *channel, struct fabric *fabric,
		  const struct link_params *params);
/* No handler is called. It may be closed already. */
void channel_close(struct channel *channel);

/* Where to make up the next request. */
static inline void *channel_buffer(struct channel *channel)
{
	return channel->requests[!channel->held];
}

void channel_send(struct channel *channel, size_t len);
void channel_allow(struct channel *channel, uint32_t count);

/* Why it was lost, in words. */
const char *channel_explain(int err);

/* For the loop. An event is expected of a channel that is busy. */
bool channel_is_busy(const struct channel *channel);
/* Returns whether it has called a handler. */
bool channel_poll(struct channel *channel);
void channel_flush(struct channel *channel);
bool channel_arm(struct channel *channel);

/* How a span is to be offered to the server. */
struct offer {
	uint64_t access;
	enum fi_rdmastor_way way;
	size_t max_chunks;
	/* Set by span_map(): the server may invalidate the key. */
	bool is_links;
};

/*
 * Gives -EAGAIN while the pool is exhausted. @error then says what to report if
 * no other request holds a key.
 */
int span_map(const struct span *span, struct channel *channel,
	     struct offer *offer, struct fi_rdmastor_mapping **mapping,
	     struct error *error);
/* Kills the keys, if there are any, and clears *@mapping. */
void unmap(struct fabric *fabric, struct fi_rdmastor_mapping **mapping);

#endif
