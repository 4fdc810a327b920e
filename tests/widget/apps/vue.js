import "tidings-widget";
import { createApp, h, ref } from "vue";

const { server } = document.querySelector("#app").dataset;
const getToken = async () => (await (await fetch("/token")).json()).token;
const [route, count] = [ref("/"), ref(0)];

createApp(() => [
  h("tidings-inbox", {
    server,
    token: getToken,
    labels: { title: "Post" },
    toasts: false,
    onTidingsChange: ({ detail }) => (count.value = detail.count),
    onTidingsNavigate(event) {
      event.preventDefault();
      route.value = event.detail.link;
    },
  }),
  h("output", `${route.value} ${count.value}`),
]).mount("#app");
