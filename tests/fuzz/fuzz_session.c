/* Plays the client of a session, and decides when its server replies and its deferred work is done.
 * Both sides must be sent whole messages, and with a sound server no request may be left hanging.
 *
 * The first line sets the scene, and the second the size of the pieces in which bytes arrive. Each
 * further line is a request, as mock_put_request takes it, or starts with one of these:
 *
 *   +  a request, padded so that planning is deferred    .  the server takes one message
 *   >  a client's message: its type, then any body       =  all settles
 *   <  the same from the server                          w  deferred work is done
 *   }  any bytes from the client                         !  a coming message will fail
 *   {  any bytes from the server                         $  the memory budget is spent
 *   *  a request, padded so that the budget counts       @  all so far comes six more times */
#include "base/budget.h"
#include "tests/fuzz/scene.h"
#include "tests/unit/proxy/mock_link.h"

enum { PADDING = 33 * 1024, LARGE_PADDING = 2 * BUDGET_SMALL_MESSAGE };

typedef struct {
  mock_link_t link;
  bool has_odd_messages, has_odd_bytes;
} play_t;

static void send_message(play_t *play, side_t from, span_t line) {
  buf_t message = {};
  if (line.len > 0)
    wire_put_message(&message, line.base[0], span_after(line, 1));
  mock_link_feed(&play->link, from, buf_span(&message));
  buf_free(&message);
  play->has_odd_messages = true;
}

static void send_padded(mock_link_t *link, span_t line, int padding) {
  buf_t padded = {};
  buf_append(&padded, line);
  buf_printf(&padded, "--%*s", padding, "");
  size_t piece = link->piece;
  link->piece *= 1000;
  mock_link_request(link, buf_span(&padded));
  link->piece = piece;
  buf_free(&padded);
}

static void plan_failure(mock_server_t *server, span_t line) {
  server->fails_in = 1 + pick(&line, 32);
  raised_t signal = pick(&line, RAISED_COUNT);
  static char message[256];
  (void)snprintf(message, sizeof message, "invalid input: \"" RAISED_MARK "%s\"",
                 signal ? raised_error(signal)->message : "");
  server->failure = message;
}

static void play_line(play_t *play, span_t line) {
  mock_link_t *link = &play->link;
  span_t rest = span_after(line, 1);
  switch (line.base[0]) {
  case '+':
    send_padded(link, rest, PADDING);
    break;
  case '*':
    send_padded(link, rest, LARGE_PADDING);
    break;
  case '$':
    budget_set_limit(1);
    break;
  case '>':
  case '<':
    send_message(play, line.base[0] == '>' ? SIDE_CLIENT : SIDE_SERVER, rest);
    break;
  case '}':
  case '{':
    play->has_odd_bytes = true;
    mock_link_feed(link, line.base[0] == '}' ? SIDE_CLIENT : SIDE_SERVER, rest);
    break;
  case '.':
    mock_link_serve(link);
    break;
  case '=':
    mock_link_settle(link);
    break;
  case 'w':
    mock_link_work(link);
    break;
  case '!':
    plan_failure(&link->server, rest);
    break;
  default:
    if (line.base[0] && strchr("QPBDECSHdcf", line.base[0]))
      mock_link_request(link, line);
  }
}

static void play_lines(play_t *play, span_t lines) {
  for (span_t line; lines.len > 0;)
    if ((line = take_line(&lines)).len > 0)
      play_line(play, line);
}

/* Returns the type of the last message. */
static char check_framing(const mock_link_t *link, side_t to) {
  span_t rest = buf_span(&link->sent[to]);
  span_t body;
  char last = 0;
  for (char type; mock_next_message(&rest, &type, &body); last = type)
    if (getenv("FUZZ_SHOW"))
      (void)fprintf(stderr, "%s %c %.*s\n", to == SIDE_CLIENT ? "<" : ">", type,
                    (int)(body.len < 100 ? body.len : 100), body.base);
  REQUIRE(rest.len == 0);
  return last;
}

static size_t count_messages(const buf_t *messages, const char *types) {
  span_t rest = buf_span(messages);
  span_t body;
  size_t count = 0;
  for (char type; mock_next_message(&rest, &type, &body);)
    count += strchr(types, type) != nullptr;
  return count;
}

/* No reply to a message of the proxy's own reaches the client, and none of the client's is lost
 * unless there is an error or a COPY to account for it. */
static void check_replies(const mock_link_t *link) {
  static const char *const pairs[][2] = {{"P", "1"}, {"B", "2"}, {"C", "3"}, {"QS", "Z"}};
  const buf_t *replies = &link->sent[SIDE_CLIENT];
  bool may_skip = count_messages(replies, "EG") > 0;
  for (size_t i = 0; i < COUNT_OF(pairs); i++) {
    size_t asked = count_messages(&link->requests, pairs[i][0]);
    size_t answered = count_messages(replies, pairs[i][1]);
    REQUIRE(may_skip ? answered <= asked : answered == asked);
  }
}

/* Ends any COPY and any batch, as a client that wants its connection back would. */
static void wind_down(mock_link_t *link) {
  mock_link_settle(link);
  for (int round = 0; round < 2 || (link->server.is_copying && !link->has_failed); round++) {
    mock_link_request(link, link->server.is_copying ? SPAN("fenough") : SPAN("H"));
    mock_link_request(link, SPAN("S"));
    mock_link_settle(link);
    round *= !link->server.is_copying;
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const size_t pieces[] = {0, 1, 3, 7, 50};
  span_t input = {(const char *)data, size};
  span_t line = take_line(&input);
  scene_t scene = scene_read(&line);
  line = take_line(&input);
  play_t play = {.link = {.options = scene.options, .server.catalog = scene.catalog}};
  mock_link_t *link = &play.link;
  link->piece = pieces[pick(&line, COUNT_OF(pieces))];
  mock_link_open(link, scene.parameters);

  const char *repeated = input.len > 0 ? memchr(input.base, '@', input.len) : nullptr;
  for (int round = 0; repeated && round < 6; round++)
    play_lines(&play, (span_t){input.base, (size_t)(repeated - input.base)});
  play_lines(&play, input);
  mock_link_settle(link);
  if (!play.has_odd_bytes && !play.has_odd_messages)
    wind_down(link);

  if (!play.has_odd_bytes) {
    check_framing(link, SIDE_SERVER);
    char last = check_framing(link, SIDE_CLIENT);
    if (!play.has_odd_messages && !link->server.has_closed) {
      REQUIRE(!link->has_failed);
      check_replies(link);
      REQUIRE(!link->step);
      REQUIRE(last == 'Z' && session_take_end_of_file(link->session));
      REQUIRE(session_is_idle(link->session) == (link->server.status == 'I'));
    }
  }
  mock_link_close(link);
  budget_set_limit(SIZE_MAX);
  REQUIRE(budget_used() == 0);
  return 0;
}
