-- For wrk: lists for random users, and a share of single events. Arguments: prefix, that share, ids of users and items,
-- and more of the query for a list.
local users, items, sent = {}, {}, 0

function init(arguments)
  prefix, writes, query = arguments[1], tonumber(arguments[2]), arguments[5]
  for id in io.lines(arguments[3]) do users[#users + 1] = id end
  for id in io.lines(arguments[4]) do items[#items + 1] = id end
  math.randomseed(os.time())
end

function request()
  local user = users[math.random(#users)]
  if math.random() >= writes then
    return wrk.format("GET", prefix .. "/users/" .. user .. "/recommendations?k=10" .. query)
  end
  sent = sent + 1
  local event = '{"events": [{"id": "%d-%d", "user": %s, "item": %s, "rating": %d}]}'
  local body = event:format(os.time(), sent, user, items[math.random(#items)], math.random(5))
  return wrk.format("POST", prefix .. "/events", {["Content-Type"] = "application/json"}, body)
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\n%d %f %f %f %d\n", summary.requests, summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
