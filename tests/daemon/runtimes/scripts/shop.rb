# Usage: shop.rb SCENE MILLISECONDS
# Each scene works for about that much CPU time in each of its places.
require "digest"

SECONDS = ARGV[1].to_f / 1000

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

# Prints the pid and Ruby's own list of callers, outermost first, and works.
def witness
  frames = caller_locations.reverse.map { |at| "#{at.label}\t#{at.path}\t#{at.lineno}" }
  puts [Process.pid, *frames].join("\t")
  deadline = cpu_time + SECONDS
  count(2000) while cpu_time < deadline
end

def count(times)
  i = 0
  i += 1 while i < times
end

module Taxed
  def tax
    witness
  end
end

module Shop
  class Cart
    @made = 0
    include Taxed

    def self.fill
      new.total
    end

    def total
      [1].each do
        [2].each_index do
          witness
        end
      end
      tax
      größe
    end

    def größe = "a".gsub(/a/) { witness }

    define_method(:made_at_run_time) { witness }
  end

  class Basket < Cart
    alias sum total
  end
end

# Its lines are past the first block of the index of instructions.
class_body = "def long(x)\n#{"x = x + 1\n" * 200}witness\nx\nend"
Shop::Cart.class_eval(class_body, "long.rb", 10)

def descend(depth)
  depth == 0 ? witness : descend(depth - 1)
end

def account
  Shop::Cart.fill
  Shop::Basket.new.made_at_run_time
  Shop::Cart.new.long(0)
  descend(150)
  Class.new { def anonymous = witness }.new.anonymous
  Thread.new { witness }.join
  Fiber.new { witness }.resume
  Process.wait(fork { witness })
end

def light(times) = count(times)
def heavy(times) = count(3 * times)

# The rounds vary in length, or they could keep step with the samples.
def split
  deadline = cpu_time + SECONDS
  while cpu_time < deadline
    times = rand(5_000..35_000)
    light(times)
    heavy(times)
  end
end

def branch(rare)
  sum = 0
  if !rare
    sum += 1
  else
    sum -= 1 # never runs
  end
  sum
end

def blocks
  deadline = cpu_time + SECONDS
  list = Array.new(1000, false)
  list.each { |rare| branch(rare) } while cpu_time < deadline
end

# Zlib lets go of the global lock, so that both threads run.
def unlocked
  require "zlib"
  text = Random.bytes(200_000)
  thread = Thread.new { compress(text) }
  blocks
  thread.join
end

def compress(text)
  deadline = cpu_time + SECONDS
  Zlib::Deflate.deflate(text) while cpu_time < deadline
end

# Methods and blocks of one shape take turns at the same addresses, while the collector moves what it can.
def reuse
  deadline = cpu_time + SECONDS
  text = "a" * 400_000
  while cpu_time < deadline
    { "Aa" => "MD5", "Bb" => "SHA1" }.each do |name, digest|
      Object.class_eval "class #{name}; def run_#{name}(t) = Digest::#{digest}.digest(t); end", "made.rb"
      6.times { Object.const_get(name).new.send("run_#{name}", text) }
      eval("proc { 4.times { Digest::#{digest}.digest(text) } }", binding, "#{name}.rb").call
      Object.send(:remove_const, name)
      GC.start
    end
    GC.compact
  end
end

$stdout.sync = true
send(ARGV[0])
