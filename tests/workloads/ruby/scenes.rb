# scenes.rb SECONDS SCENE...: each scene uses that much CPU time, under frames that are known.
require "digest"

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

module Work
  def spin(seconds)
    finish = cpu_time + seconds
    while cpu_time < finish
      i = 0
      i += 1 while i < 50_000
    end
  end
end
include Work

class Größe
  def initialize(seconds)
    spin(seconds * 0.25) # the line of light
  end
end

class Scenes
  def self.heavy(seconds)
    spin(seconds * 0.75) # the line of heavy
  end

  def split(seconds)
    i = 0
    while (i += 1) <= 50
      Scenes.heavy(seconds / 50)
      Größe.new(seconds / 50)
    end
  end

  def blocks(seconds)
    "a match" =~ /match/
    [1, 2].each_with_index do
      { 3 => 4 }.each_pair do
        spin(seconds / 2)
      end
    end
  end

  def in_thread(seconds) = spin(seconds)

  def without_the_lock(seconds)
    require "zlib"
    text, finish = Random.bytes(1 << 20), cpu_time + seconds
    Zlib.deflate(text) while cpu_time < finish
  end

  def threads(seconds)
    [Thread.new { in_thread(seconds) }, Thread.new { without_the_lock(seconds) }].each(&:join)
  end

  def in_fiber(seconds) = spin(seconds)
  def fibers(seconds) = Fiber.new { in_fiber(seconds) }.resume

  def in_child(seconds) = "child".each_line { spin(seconds) }

  def forks(seconds)
    Process.wait(fork { in_child(seconds + 0.5) })
  end

  def descend(depth, seconds)
    depth.zero? ? spin(seconds) : { 1 => 2 }.each_value { descend(depth - 1, seconds) }
  end

  def deep(seconds) = descend(100, seconds)

  def recurse(depth, seconds) = depth.zero? ? spin(seconds) : recurse(depth - 1, seconds)
  def too_deep(seconds) = recurse(1500, seconds)

  # Line n of long.rb calls a method with n in its name.
  def long_method(seconds)
    calls = (2..400).map { |n| n % 57 == 2 ? "at_line_#{n}(seconds)" : "seconds += 0" }
    made = calls.grep(/at_line/).map { |call| "def #{call} = spin(seconds)" }
    Scenes.class_eval(["def long(seconds)", *calls, "end", *made].join("\n"), "long.rb")
    long(seconds / made.size)
  end

  # Code is freed and moved, and other code takes its addresses.
  def make(colour, number, seconds)
    name = "made_#{colour}_#{number}"
    Class.new { class_eval("def #{name}(seconds) = spin(seconds)") }.new.send(name, seconds)
    number % 8 == 0 ? GC.compact : GC.start
  end

  def call_red(number, seconds) = make("red", number, seconds)
  def call_tan(number, seconds) = make("tan", number, seconds)

  def reuse(seconds)
    30.times { |number| [call_red(number, seconds / 60), call_tan(number, seconds / 60)] }
  end

  def wait(_)
    puts "waiting"
    $stdout.flush
    $stdin.read
  end
end

def main
  seconds, scenes = Float(ARGV.shift), Scenes.new
  scenes.__send__(ARGV.shift, seconds) until ARGV.empty?
end

main
