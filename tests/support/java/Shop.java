package shop;

import com.github.sonus21.rqueue.annotation.RqueueListener;
import com.github.sonus21.rqueue.core.RqueueEndpointManager;
import com.github.sonus21.rqueue.core.RqueueMessageEnqueuer;
import com.github.sonus21.rqueue.core.RqueueMessageManager;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.core.StringRedisTemplate;

/** Publishes a few orders as it starts, and notes what its listeners hear in the lists heard:QUEUE. */
@EnableAutoConfiguration
public class Shop {
  public record Order(String item) {}

  public static class Parcel<T> {
    public T content;
  }

  public static class Listeners {
    private final StringRedisTemplate redis;

    Listeners(StringRedisTemplate redis) {
      this.redis = redis;
    }

    private void note(String queue, Order order) {
      redis.opsForList().rightPush("heard:" + queue, order.item());
    }

    @RqueueListener(value = "orders", priority = "high=5,low=1")
    public void order(Order order) {
      note("orders", order);
    }

    @RqueueListener("parcels")
    public void parcel(Parcel<Order> parcel) {
      note("parcels", parcel.content);
    }

    @RqueueListener("series")
    public void repeated(Order order) {
      note("series", order);
    }

    @RqueueListener("baskets")
    public void basket(List<Order> orders) {
      note("baskets", orders.get(0));
    }

    @RqueueListener(value = "refunds", numRetries = "1", deadLetterQueue = "refused-refunds")
    public void refund(Order order) {
      note("refunds", order);
      throw new IllegalStateException("no refunds");
    }
  }

  @Bean
  Listeners listeners(StringRedisTemplate redis) {
    return new Listeners(redis);
  }

  public static void main(String[] arguments) {
    var context = SpringApplication.run(Shop.class, arguments);
    context.getBean(RqueueEndpointManager.class).registerQueue("shipments", "high");
    context.getBean(RqueueEndpointManager.class).registerQueue("standing");
    var enqueuer = context.getBean(RqueueMessageEnqueuer.class);
    enqueuer.enqueue("shipments", new Order("h\u00e9 \ud83d\udc02"));
    enqueuer.enqueue("shipments", new ArrayList<>(List.of(new Order("listed"))));
    enqueuer.enqueueWithRetry("shipments", new Order("fragile"), 2);
    enqueuer.enqueueWithPriority("shipments", "high", new Order("urgent"));
    enqueuer.enqueueIn("shipments", new Order("later"), 1500L);
    enqueuer.enqueuePeriodic("standing", new Order("hay"), 1000L);
    var manager = context.getBean(RqueueMessageManager.class);
    manager.deleteMessage("standing", enqueuer.enqueue("standing", new Order("cancelled")));
    manager.deleteMessage("standing", enqueuer.enqueuePeriodic("standing", new Order("ended"), 1000L));
    context.getBean(StringRedisTemplate.class).opsForValue().set("shop:ready", "yes");
  }
}
