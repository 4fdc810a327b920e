// A minimal virtual DOM. It never parses markup, so text cannot inject HTML,
// and it runs under a strict CSP and Trusted Types.

// Creates a virtual node: h("li.item unread", {…}, …children). The class names are also the `part` names.
export function h(selector, props, ...children) {
  const [tag, classNames] = selector.split(".");
  const key = props?.key ?? selector.split(" ")[0];
  return { tag, key, props: { class: classNames, part: classNames, ...props }, children };
}

// Reuses DOM nodes by key, which preserves focus and scroll position.
export function patchChildren(parent, children) {
  const unusedNodes = [...parent.childNodes];
  const nodes = children.flat(Infinity).filter(Boolean).map((child) => {
    const index = unusedNodes.findIndex((node) => node.vnode?.key === child.key);
    const node = index < 0 ? createNode(child) : unusedNodes.splice(index, 1)[0];
    if (child.tag) updateNode(node, child);
    else if (node.data !== child) node.data = child;
    return node;
  });
  for (const node of unusedNodes) node.remove();
  let nextNode = parent.firstChild;
  for (const node of nodes) {
    if (node === nextNode) nextNode = nextNode.nextSibling;
    else parent.insertBefore(node, nextNode);
  }
}

function createNode({ tag }) {
  if (tag === "svg" || tag === "path") return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return tag ? document.createElement(tag) : new Text();
}

function updateNode(node, vnode) {
  const previousProps = node.vnode?.props ?? {};
  for (const name in { ...previousProps, ...vnode.props }) {
    const value = vnode.props[name];
    if (value === previousProps[name] || name === "key") continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value == null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.vnode = vnode;
  patchChildren(node, vnode.children);
  // The attribute is only a control's default. Set after the children, because a <select> needs its options.
  if ("value" in vnode.props && !node.matches("input:focus") && node.value !== vnode.props.value) node.value = vnode.props.value;
}
