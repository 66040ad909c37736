# Each job reports to the list `heard:<what happened>` under the application's namespace.
require "active_job"
require "sidekiq"

connection = {url: ENV.fetch("REDIS_URL"), namespace: ENV["REDIS_NAMESPACE"]}.compact
Redis.silence_deprecations = true if defined?(Redis) && Redis.respond_to?(:silence_deprecations=)
Sidekiq.configure_client { |config| config.redis = connection }
Sidekiq.configure_server { |config| config.redis = connection }
ActiveJob::Base.queue_adapter = :sidekiq

def report(name, *arguments)
  Sidekiq.redis { |redis| redis.rpush("heard:#{name}", JSON.generate(arguments)) }
end

module Shop
  class Echo
    include Sidekiq::Worker

    def perform(*arguments) = report("echo", jid, *arguments)
  end

  # Runs until the key that it is given exists.
  class Hold
    include Sidekiq::Worker

    def perform(key)
      report("started", key, Socket.gethostname)
      sleep 0.1 until Sidekiq.redis { |redis| redis.get(key) }
      report("finished", key, Socket.gethostname)
    end
  end

  class Fail
    include Sidekiq::Worker
    sidekiq_retry_in { 3600 }

    def perform = raise("out of stock")
  end

  class FailWithoutRetries < Fail
    sidekiq_options retry: false
  end

  class FailingMail < ActiveJob::Base
    include Sidekiq::Worker::Options # as Rails does
    sidekiq_options retry: false

    def perform = raise("no such address")
  end

  class Mail < ActiveJob::Base
    def perform(*arguments) = report("mail", provider_job_id, *arguments)
  end
end
