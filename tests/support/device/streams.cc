// Streams that are as late as they may be: work is done only when somebody waits for it.
// So a missing wait shows on every run, and no test depends on timing.
#include <deque>
#include <list>
#include <mutex>

#include "device.h"

struct C_Stream_st {
  std::deque<Work> queue;
  size_t enqueued = 0;  // since the stream was made
  size_t done = 0;
};

// A place in a stream: the event has happened once `position` pieces of its work are done.
struct C_Event_st {
  C_Stream stream = nullptr;
  size_t position = 0;
};

namespace {

// Paddle still uses its streams while the process ends, so they are never destroyed.
auto& mutex = *new std::recursive_mutex;
auto& streams = *new std::list<C_Stream_st>;

bool Reach(C_Event_st event) {
  std::lock_guard lock(mutex);
  bool has_succeeded = true;
  while (event.stream && event.stream->done < event.position) {
    Work work = std::move(event.stream->queue.front());
    event.stream->queue.pop_front();
    event.stream->done++;
    has_succeeded &= work();
  }
  return has_succeeded;
}

C_Event_st EndOf(C_Stream stream) {
  std::lock_guard lock(mutex);
  return {stream, stream->enqueued};
}

C_Status StatusOf(bool has_succeeded) { return has_succeeded ? C_SUCCESS : C_ERROR; }

}  // namespace

C_Status Enqueue(C_Stream stream, Work work) {
  std::lock_guard lock(mutex);
  if (!stream) return StatusOf(work());
  stream->queue.push_back(std::move(work));
  stream->enqueued++;
  return C_SUCCESS;
}

C_Status Finish(C_Stream stream) { return stream ? StatusOf(Reach(EndOf(stream))) : C_SUCCESS; }

C_Status FinishAllStreams() {
  std::lock_guard lock(mutex);
  bool have_succeeded = true;
  for (C_Stream_st& stream : streams) have_succeeded &= Reach(EndOf(&stream));
  return StatusOf(have_succeeded);
}

void AddStreams(C_DeviceInterface* api) {
  api->create_stream = [](C_Device, C_Stream* stream) {
    std::lock_guard lock(mutex);
    *stream = &streams.emplace_back();
    return C_SUCCESS;
  };
  api->destroy_stream = [](C_Device, C_Stream) { return C_SUCCESS; };
  api->create_event = [](C_Device, C_Event* event) {
    *event = new C_Event_st;
    return C_SUCCESS;
  };
  api->destroy_event = [](C_Device, C_Event event) {
    delete event;
    return C_SUCCESS;
  };
  api->record_event = [](C_Device, C_Stream stream, C_Event event) {
    *event = EndOf(stream);
    return C_SUCCESS;
  };
  api->stream_wait_event = [](C_Device, C_Stream stream, C_Event event) {
    return Enqueue(stream, [recorded = *event] { return Reach(recorded); });
  };
  api->query_event = [](C_Device, C_Event event) {
    std::lock_guard lock(mutex);
    return !event->stream || event->stream->done >= event->position ? C_SUCCESS : C_FAILED;
  };
  api->query_stream = [](C_Device, C_Stream stream) {
    std::lock_guard lock(mutex);
    return stream->queue.empty() ? C_SUCCESS : C_FAILED;
  };
  api->synchronize_event = [](C_Device, C_Event event) { return StatusOf(Reach(*event)); };
  api->synchronize_stream = [](C_Device, C_Stream stream) { return Finish(stream); };
  api->synchronize_device = [](C_Device) { return FinishAllStreams(); };
}
