/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/channel.h"

_Static_assert(RDMASTOR_MAX_IOV <= FI_RDMASTOR_MAX_PIECES,
	       "any vector can be mapped");

static void note_failure(struct channel *channel, int err)
{
	if (err && !channel->err) {
		channel->err = err;
		channel->is_armed = false;
	}
}

void channel_open(struct channel *channel, struct fabric *fabric,
		  const struct link_params *params)
{
	struct link_params own = *params;

	own.wants_invalidation &= !fabric->lacks_link_keys;
	channel_close(channel);
	channel->fabric = fabric;
	note_failure(channel, link_open(fabric, &own, channel->epoll_fd,
					&channel->link));
}

void channel_close(struct channel *channel)
{
	link_close(channel->link);
	channel->link = NULL;
	channel->is_connected = channel->is_armed = false;
	channel->err = 0;
	channel->unanswered = 0;
	channel->held_len = 0;
}

static void send_held(struct channel *channel, bool has_more)
{
	if (channel->held_len && !channel->err)
		note_failure(channel,
			     link_send(channel->link,
				       channel->requests[channel->held],
				       channel->held_len, has_more));
	channel->held_len = 0;
}

void channel_send(struct channel *channel, size_t len)
{
	send_held(channel, true);
	channel->held = !channel->held;
	channel->held_len = len;
	channel->unanswered++;
}

void channel_flush(struct channel *channel)
{
	send_held(channel, false);
}

void channel_allow(struct channel *channel, uint32_t count)
{
	note_failure(channel, link_allow(channel->link, count));
}

const char *channel_explain(int err)
{
	if (err == -FI_ENOMEM)
		return "cannot pin the connection's buffers: raise the lock limit with \"ulimit -l\"";
	if (err == -FI_ETRUNC)
		return "a reply is too long, so the port may be another protocol's";
	return fi_strerror(-err);
}

bool channel_is_busy(const struct channel *channel)
{
	return channel->err || channel->unanswered ||
	       (channel->link && !channel->is_connected);
}

/* Gives 0 once it has called a handler. */
static int take_event(struct channel *channel, struct greeting *answer)
{
	uint32_t reply[LINK_MAX_REPLY / 4];
	ssize_t result = channel->is_connected ?
				 link_receive(channel->link, reply) :
				 link_connected(channel->link, answer);

	channel->is_armed = false;
	if (result < 0)
		return (int)result;
	if (channel->is_connected) {
		channel->unanswered -= channel->unanswered != 0;
		channel->ops->received(channel, reply, (size_t)result);
	} else {
		channel->is_connected = true;
		channel->ops->connected(channel, answer);
	}
	return 0;
}

bool channel_poll(struct channel *channel)
{
	for (bool has_worked = false;; has_worked = true) {
		struct greeting answer = { 0 };
		int err = channel->err;

		if (!err && !channel->link)
			return has_worked;
		if (!err && (err = take_event(channel, &answer)) == -FI_EAGAIN)
			return has_worked;
		if (err) {
			channel_close(channel);
			channel->ops->lost(channel, err, &answer);
			return true;
		}
	}
}

bool channel_arm(struct channel *channel)
{
	if (channel->err || !channel->link)
		return !channel->err;
	if (!channel->is_armed)
		channel->is_armed = link_arm(channel->link);
	return channel->is_armed;
}

/* Servers invalidate only a request's sole key, so a link's is never a list. */
int span_map(const struct span *span, struct channel *channel,
	     struct offer *offer, struct fi_rdmastor_mapping **mapping,
	     struct error *error)
{
	struct fabric *fabric = channel->fabric;
	struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = span->pieces,
		.piece_count = span->count,
		.access = offer->access,
		.way = offer->way,
	};
	int err = link_map(channel->link, &attr, mapping);

	offer->is_links = !err;
	fabric->lacks_link_keys |= err == -FI_EOPNOTSUPP;
	/* On a broken link any key will do: it is never sent. */
	if (err == -FI_EOPNOTSUPP || err == -FI_ENOTCONN) {
		attr.max_chunks = offer->max_chunks;
		err = fabric->pools->map(fabric->domain, &attr, mapping);
	}
	if (err == -FI_EAGAIN || err == -FI_ENOMEM)
		error_format(
			error, ENOMEM,
			"cannot pin a buffer: make the requests smaller, or raise the lock limit with \"ulimit -l\"");
	else if (err)
		error_format(error, err == -FI_EFAULT ? EFAULT : EIO,
			     "cannot map a buffer: %s", fi_strerror(-err));
	return err;
}

void unmap(struct fabric *fabric, struct fi_rdmastor_mapping **mapping)
{
	if (*mapping)
		fabric->pools->release(*mapping);
	*mapping = NULL;
}
